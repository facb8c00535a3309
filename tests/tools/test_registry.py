import subprocess
import sys

import pytest

from orchestrator.errors import SetupError
from orchestrator.tools.registry import load_modules, tool


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    return tmp_path


def test_the_decorator_returns_the_function_unchanged(call):
    def double(n):
        return 2 * n

    assert tool(double) is double
    assert tool(name="twice")(double) is double
    assert call("double", {"n": 2}) == call("twice", {"n": 2}) == 4


def test_two_tools_cannot_share_a_name():
    tool(name="refund")(lambda: 1)
    with pytest.raises(SetupError, match=r"already a tool named 'refund', at .*test_registry.py:\d+"):
        tool(name="refund")(lambda: 2)
    with pytest.raises(SetupError, match="built-in"):
        tool(name="set")(lambda: 3)


def test_a_name_given_without_its_keyword_is_explained():
    with pytest.raises(SetupError, match=r"@tool\(name='refund'\)"):
        tool("refund")


def test_modules_are_found_in_the_working_directory(folder, call):
    (folder / "local_tools.py").write_text("from orchestrator.tools.registry import tool\n@tool\ndef one(): return 1")
    load_modules(["local_tools"])
    assert call("one") == 1


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1\ndef broken(:\n", "faulty.py:2: SyntaxError"),
        ("\n\nimport not_installed\n", "faulty.py:3: ModuleNotFoundError: No module named 'not_installed'"),
        ("import os\nos.environ['NOT_SET_ANYWHERE']\n", "faulty.py:2: KeyError"),
        ("raise SystemExit(3)\n", "faulty.py:1: SystemExit: 3"),
        ("from orchestrator.tools.registry import tool\n@tool\ndef set(): ...", "faulty.py:2: 'set' is the name"),
    ],
)
def test_a_failed_import_gives_one_clear_message(folder, source, cause):
    (folder / "faulty.py").write_text(source)
    with pytest.raises(SetupError) as caught:
        load_modules(["faulty"])
    assert cause in caught.value.message
    assert "\n" not in caught.value.message


@pytest.mark.parametrize("name", ["absent", "absent.tools", "absent.py", "./absent.py", "shop/absent.py"])
def test_a_missing_module_explains_how_to_name_one(folder, name):
    with pytest.raises(SetupError, match=r"no such module.*shop\.tools"):
        load_modules([name])


def test_importing_the_registry_loads_no_heavy_library():
    code = "import sys, orchestrator.tools.registry; print({'pydantic', 'httpx2', 'celery'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
