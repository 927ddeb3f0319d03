local health = {status = "Progressing", message = ""}
if obj.spec.syncPolicy == nil or obj.spec.syncPolicy.automated == nil then
  -- It is synced by hand, and must not hold up all later waves until then.
  health.status = "Healthy"
elseif obj.status ~= nil and obj.status.sync ~= nil and obj.status.health ~= nil then
  local operation = obj.status.operationState
  local applied = operation ~= nil and operation.phase == "Succeeded"
  if applied or obj.status.sync.status == "Synced" then
    health.status = obj.status.health.status
  end
end
return health
