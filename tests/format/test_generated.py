import runpy
import subprocess
import sys
from importlib import import_module

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from support import ROOT


@pytest.mark.parametrize("name", [f"{path.stem}_pb2" for path in ROOT.glob("protos/*.proto")])
def test_the_committed_code_matches_the_proto_sources(tmp_path, name):
    """If this fails, run `make protos`."""
    (folder := tmp_path / "fresh").mkdir()
    runpy.run_path(ROOT / "protos/generate.py")["generate"](folder)
    script = f"from fresh import {name}; print({name}.DESCRIPTOR.serialized_pb.hex())"
    fresh = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    committed = import_module(f"demotools.format.generated.{name}").DESCRIPTOR.serialized_pb
    assert FileDescriptorProto.FromString(bytes.fromhex(fresh)) == (
        FileDescriptorProto.FromString(committed)
    )
    assert {p.name for p in folder.glob("*_pb2.py*")} == {
        p.name for p in ROOT.glob("demotools/format/generated/*_pb2.py*")
    }
