"""Compile the .proto sources: `python protos/generate.py [OUTPUT_FOLDER]`."""

import re
import subprocess
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
DEFAULT_OUTPUT = SOURCES.parent / "demotools" / "format" / "generated"

# The guard would demand a protobuf as new as the compiler. The code itself runs on older ones.
VERSION_GUARD = re.compile(
    r"from google.protobuf import runtime_version.*\n|_runtime_version\.Validate[^)]*\)\n"
)
SIBLING_IMPORT = re.compile(r"^import \w+_pb2", re.MULTILINE)


def generate(output: Path) -> None:
    names = sorted(source.name for source in SOURCES.glob("*.proto"))
    options = [f"-I{SOURCES}", f"--python_out={output}", f"--pyi_out={output}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *names], check=True)
    for module in output.glob("*_pb2.py*"):
        code = SIBLING_IMPORT.sub(r"from . \g<0>", VERSION_GUARD.sub("", module.read_text()))
        module.write_text(code, newline="\n")


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_OUTPUT)
