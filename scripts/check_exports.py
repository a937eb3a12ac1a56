"""Checks each model that the Go tests exported, and runs it in ONNX Runtime on their inputs."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 1e-4  # of an output's largest element, or of 1


def tensor(path: Path) -> np.ndarray:
    return onnx.numpy_helper.to_array(onnx.load_tensor(str(path)))


def check(folder: Path) -> None:
    model = str(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    sizes = len(list(folder.glob("*_output_0.pb")))
    assert sizes > 1, "it has no outputs at other sizes"
    for size in range(sizes):
        feed = {port.name: tensor(folder / f"{size}_input_{i}.pb") for i, port in enumerate(session.get_inputs())}
        for i, got in enumerate(session.run(None, feed)):
            want = tensor(folder / f"{size}_output_{i}.pb")
            scale = np.abs(want[np.isfinite(want)].astype(float)).max(initial=1)
            np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE * scale, strict=True, err_msg=f"output {i} at size {size}")


def main() -> None:
    folders = sorted(Path(sys.argv[1]).iterdir())
    failed = 0
    for folder in folders:
        try:
            check(folder)
        except Exception as error:
            failed += 1
            print(f"FAIL {folder.name}: {error}")
    print(f"{len(folders) - failed} of {len(folders)} exported models pass")
    sys.exit(failed > 0 or not folders)


if __name__ == "__main__":
    main()
