"""The manual's own commands, run as written, and its links."""

import os
import re
import shlex
import shutil

import pytest

from helpers import REFERENCE_PYTHON, ROOT, copy_bundle, environment_with_requirements, run
from proteinbert_pytorch.cli.main import COMMANDS, build_parser
from proteinbert_pytorch.weights import published
from proteinbert_pytorch.weights.pt_file import write_checkpoint

PAGES = [ROOT / "README.md", ROOT / "SKILL.md", *sorted(ROOT.glob("references/*.md"))]
# What SKILL.md says that success prints.
PROMISED = [
    *("The self-check passed", '"written"', '"score"', '"plot"', '"task"', '"config"'),
    *('"held_out_loss_before"', "PASS: equal in fp32", '"passed": true'),
]


def blocks(page):
    return re.findall(r"^```(bash|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    return block.replace("\\\n", " ").splitlines()


@pytest.mark.tensorflow
def test_every_command_of_the_readme_and_the_skill(small_weights, small_pickle, tmp_path):
    bundle = copy_bundle(tmp_path / "my skills")
    environment_with_requirements(bundle / ".venv")
    environment_with_requirements(bundle / ".venv-tf", REFERENCE_PYTHON)
    # With weights in place, setup.sh has nothing to download.
    shutil.copy(small_pickle, published.pickle_path().with_name("supplied.pkl"))
    write_checkpoint(small_weights, published.converted_path())
    (bundle / "tests" / "run.sh").write_text("")  # or this test would start itself
    new_shell = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}

    printed = {}
    for language, block in [*blocks(PAGES[1]), *blocks(PAGES[0])]:
        python = f"source env.sh && python -c {shlex.quote(block)}"
        for command in commands(block) if language == "bash" else [python]:
            words = shlex.join(shlex.split(command, comments=True))
            if words not in printed:
                printed[words] = run("bash", "-c", command, cwd=bundle, env=new_shell).ok().out
    for phrase in PROMISED:
        assert phrase in "".join(printed.values())
    elsewhere = {"download", "kit", "pack", "trace"}  # setup.md's, and a script's twin
    assert {c for c in COMMANDS if f"proteinbert {c}" not in " ".join(printed)} == elsewhere


def test_the_references_use_real_options():
    lines = [line for page in PAGES[2:] for _, block in blocks(page) for line in commands(block)]
    shown = [shlex.split(line)[1:] for line in lines if line.startswith("proteinbert ")]
    assert len(shown) > 10
    for arguments in shown:
        build_parser().parse_args(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for link in re.findall(r"\]\((?!https://)(.*?)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], link


def test_the_skill_links_every_reference():
    assert all(f"(references/{page.name})" in PAGES[1].read_text() for page in PAGES[2:])
