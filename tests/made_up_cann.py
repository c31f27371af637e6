"""Folders laid out as CANN's installer leaves them, and a machine to go with them."""

import os
import sys

# Like the real one, it reads a variable that may be unset, and ends on a test that may fail.
SET_ENV = """\
export ASCEND_HOME_PATH={home}
export ASCEND_OPP_PATH=$ASCEND_HOME_PATH/opp
export LD_LIBRARY_PATH=$ASCEND_HOME_PATH/lib64:$LD_LIBRARY_PATH
export PYTHONPATH={python_path}:$PYTHONPATH
[ -d /no/such/folder ] && export SPARE=1
"""


def install_cann(prefix, version, arch, *, link=True, python_path="/no/such/folder"):
    """Returns its set_env.sh."""
    if version < "8.5":
        home, script = prefix / "ascend-toolkit" / version, prefix / "ascend-toolkit" / "set_env.sh"
        alias = home.with_name("latest")
    else:
        home, alias = prefix / f"cann-{version}", prefix / "cann"
        script = (alias if link else home) / "set_env.sh"
    (home / f"{arch}-linux").mkdir(parents=True)
    record = f"package_name=Ascend-cann-toolkit\ninnerversion=V100R001\nversion={version}\n"
    (home / f"{arch}-linux" / "ascend_toolkit_install.info").write_text(record)
    if link:
        alias.symlink_to(home.name)
    script.write_text(SET_ENV.format(home=f"'{home}'", python_path=f"'{python_path}'"))
    return script


def program(folder, name, body):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/bash\n{body}\n")
    (folder / name).chmod(0o755)
    return folder / name


def machine(folder, npu_smi=None):
    """The environment of a user whose home is `folder`."""
    (folder / "bin").mkdir(parents=True, exist_ok=True)
    if npu_smi:
        program(folder / "bin", "npu-smi", npu_smi)
    program(folder / "bin", "python3", f'exec "{sys.executable}" "$@"')
    inherited = {name: value for name, value in os.environ.items() if "ASCEND" not in name}
    return {**inherited, "HOME": str(folder), "PATH": f"{folder}/bin:{os.environ['PATH']}"}


def install_record(folder, name, version, *, cuda=None):
    """What pip leaves of a package, without its code. For torch, that includes version.py."""
    record = folder / f"{name}-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    if name == "torch":
        (folder / "torch").mkdir()
        (folder / "torch" / "version.py").write_text(f"cuda: Optional[str] = {cuda!r}\n")


def nvidia_smi(folder, *cards):
    """Each card is `name, driver, capability`. An old program does not know the last."""
    refusal = "" if cards[0].count(",") == 2 else "[[ $1 == *compute_cap* ]] && exit 2\n"
    program(folder / "bin", "nvidia-smi", refusal + "\n".join(f"echo '{c}'" for c in cards))
