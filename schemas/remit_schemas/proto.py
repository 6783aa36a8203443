"""The gRPC service's description, compiled from `schemas/proto`.

Message classes are made from it at run time. Generated Python would tie the package to one release
of protobuf.
"""

import subprocess
import sys
from pathlib import Path

DESCRIPTORS = Path(__file__).with_name("agent.binpb")
SOURCE = "remit/v1/agent.proto"


def compile_to(target: Path, folder: Path) -> None:
    options = f"--proto_path={folder}", f"--descriptor_set_out={target}"
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, SOURCE], check=True)
