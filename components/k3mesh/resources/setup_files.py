"""The files of a project that `setup` names."""

from pathlib import Path

from k3mesh.plan import Plan, build_plan
from k3mesh.spec import Problem, Refusal, Setup
from k3mesh.spec.setup import LONGEST_CONTENT, SetupFile, file_text


def with_project_files(plan: Plan, project: Path) -> Plan:
    """With their texts in place of their paths, so that an edit to one is an edit to the plan."""
    spec, problems = plan.spec, list[Problem]()

    def read(key: str, path: str, otherwise: str = "") -> str:
        try:
            with (project / path).open(encoding="utf-8-sig") as file:
                return file_text(file.read(LONGEST_CONTENT + 1))
        except OSError as error:
            problems.append(
                Problem(key, f"{path} cannot be read: {error.strerror}. Name a file of the project{otherwise}.")
            )
        except ValueError:
            problems.append(Problem(key, f"{path} must be UTF-8 text of up to {LONGEST_CONTENT} characters."))
        return ""

    def filled_file(key: str, file: SetupFile) -> SetupFile:
        return file.model_copy(update={"content": read(key, file.source), "source": None}) if file.source else file

    def filled(key: str, setup: Setup) -> Setup:
        files = {path: filled_file(f"{key}.files.{path}.source", file) for path, file in setup.files.items()}
        if not (path := setup.script_path):
            return setup.model_copy(update={"files": files})
        script = read(f"{key}.script", path, ", or write the script's lines after 'script: |'")
        return setup.model_copy(update={"files": files, "script": f"{script}\n"})

    pools = {
        name: pool.model_copy(update={"setup": filled(f"pools.{name}.setup", pool.setup)})
        for name, pool in spec.pools.items()
    }
    own = filled("setup", spec.setup)
    if problems:
        raise Refusal(problems)
    if own == spec.setup and all(pool.setup == spec.pools[name].setup for name, pool in pools.items()):
        return plan
    return build_plan(spec.model_copy(update={"setup": own, "pools": pools}))
