import runpy
import subprocess
import sys

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from support import ROOT

from demotools.format.generated import demo_pb2


def test_the_committed_code_matches_the_proto_sources(tmp_path):
    """If this fails, run `make protos`."""
    runpy.run_path(ROOT / "protos/generate.py")["generate"](tmp_path)
    script = "import demo_pb2; print(demo_pb2.DESCRIPTOR.serialized_pb.hex())"
    fresh = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    committed = FileDescriptorProto.FromString(demo_pb2.DESCRIPTOR.serialized_pb)
    assert FileDescriptorProto.FromString(bytes.fromhex(fresh)) == committed
    folder = ROOT / "demotools/format/generated"
    assert {p.name for p in tmp_path.glob("*_pb2.py*")} == {
        p.name for p in folder.glob("*_pb2.py*")
    }
