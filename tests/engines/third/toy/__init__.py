"""A third engine, as small as one can be: a file for each release on each cluster."""

from gitopsmith.base.yaml.write import dump
from gitopsmith.engines.engine import Engine
from gitopsmith.engines.parts import parts_of
from gitopsmith.spec.shape import Count, PassThrough, Record, Text


class Toy(Engine):
    title, root_kind, part_kind = "Toy", "Root", "Sheet"
    honours = "chart", "values", "release"
    project_shape = Record(fields={"colour": Text()})
    settings_shape = PassThrough("Copied into the sheet.", {"retries": Count()})

    def write(self, estate, tree, naming_choices, problems):
        for part in parts_of(estate, problems):
            for install in part.installs:
                name = f"{install.deployment.cluster.name}-{part.name}"
                sheet = {
                    **estate.spec.project.engine_options,
                    **install.deployment.settings.engine_options,
                    "release": install.release,
                    "values": install.values and install.values.plain(),
                }
                content = (tree.header + dump(sheet)).encode()
                tree.add(f"sheets/{name}.yaml", content, part.origin, part.service.name)
                tree.record(install, name, keeps=lambda settings, member: False)


ENGINE = Toy()
