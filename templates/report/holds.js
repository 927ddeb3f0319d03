// Marks the cells of held deployments. A page without holds does not have this script.

function markHolds() {
  for (const cell of matrix.querySelectorAll("td")) {
    const [row, column] = placeOf(cell);
    const reason = services[row].holds?.[column];
    if (!reason) continue;
    cell.classList.add("held");
    cell.title = `held: ${reason}`;
    cell.ariaLabel += `, ${cell.title}`;
    if (matrix.className === "wide") cell.append(" ", element("small", "badge", "held"));
  }
}

markHolds();
new MutationObserver(markHolds).observe(matrix, { childList: true });
