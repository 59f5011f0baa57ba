import inspect
import json
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
from typer.main import get_command

import cropscout
from cropscout.pipelines.cli.main import app
from tests.helpers import SMALL_BACKBONE, save_flights, save_pair, shape


def test_each_command_names_the_next_and_those_lines_work(curate, source):
    def follow(output, *more):
        return curate(*shlex.split(output.splitlines()[-1].removeprefix("Next:"))[1:], *more)

    output = curate("import-labelme", save_flights(source, 3, 2), "-w", "my field")
    assert "6 undecided" in output
    output = follow(output)
    assert "3 anomalous, 3 normal" in output
    output = follow(follow(follow(output)), "--trunk", SMALL_BACKBONE, "--steps", "1")
    assert "sensitivity" in output
    source.rename(source.with_name("NEW_FRAMES"))
    assert "Scored 6 frames" in follow(output)
    assert "run-1: test auroc" in curate("status", "-w", "my field")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("status -w nowhere", "There is no workspace in nowhere"),
        ("import-labelme nowhere", "does not exist"),
        ("import-labelme source --encoding klingon", "is not known"),
        ("import-labelme source -w source.txt/w", "Not a directory"),
        ("import-coco source/a.json", "is not a COCO file"),
        ("extract-frames source/a.json --every 1", "is not a video"),
    ],
)
def test_a_mistake_gives_one_line_and_a_failure(curate, source, words, message):
    save_pair(source, "a")
    source.with_suffix(".txt").touch()
    [line] = curate(*words.split(), status=1).splitlines()
    assert message in line


def test_a_workspace_from_a_newer_release_is_refused(curate, source, workspace):
    curate("import-labelme", save_flights(source))
    (workspace / "workspace.json").write_text(json.dumps({"format_version": 99}))
    assert "Upgrade cropscout" in curate("import-labelme", source, status=1)


@pytest.mark.parametrize("command", get_command(app).commands.values(), ids=lambda each: each.name)
def test_help_explains_each_option_and_its_default(command):
    for option in command.params:
        assert option.help, option.name
        stated = (
            option.required or option.default is not None or isinstance(option.show_default, str)
        )
        assert stated, option.name


def test_labels_are_printed_as_text(curate, source):
    save_pair(source, "a", [shape("[red]x\x1b[2J"), shape("crop")])
    assert "[red]x\\x1b[2J" in curate("import-labelme", source)


@pytest.mark.parametrize(
    ("step", "unwanted"),
    [
        ("status", {"numpy", "torch", "fiftyone"}),
        ("build_split", {"torch", "fiftyone"}),
        ("import_labelme", {"torch", "fiftyone"}),
    ],
)
def test_heavy_libraries_load_only_where_they_are_used(step, unwanted):
    code = f"import sys, cropscout.pipelines.cli.main; cropscout.{step}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not unwanted.intersection(loaded)


def test_the_version_is_the_packages(curate):
    assert curate("--version") == f"cropscout {version('cropscout')}\n"


@pytest.mark.parametrize("command", get_command(app).commands.values(), ids=lambda each: each.name)
def test_a_command_and_its_function_have_the_same_options_and_defaults(command):
    function = inspect.signature(getattr(cropscout, command.name.replace("-", "_"))).parameters
    assert function.keys() - {each.name for each in command.params} <= {"track", "report", "stop"}
    for option in command.params:
        assert option.required or option.default == function[option.name].default


def test_a_lone_string_is_a_list_of_one_and_none_is_an_option_not_given(source, workspace):
    save_pair(source, "a", [shape("weed")])
    cropscout.import_labelme(source, workspace, anomaly_labels="weed", unlabelled="normal")
    again = cropscout.import_labelme(source, workspace, anomaly_labels=[], unlabelled=None)
    settings = again.workspace.settings
    assert (settings.anomaly_labels, settings.unlabelled) == (["weed"], "normal")
