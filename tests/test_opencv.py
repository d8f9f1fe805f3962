import pytest

from tests.helpers import run_python


@pytest.mark.parametrize(
    ("overwritten", "symptom"),
    [("", "no cv2.optflow"), ("raise ImportError('libGL.so.1 is missing')", "libGL")],
)
def test_a_conflict_of_wheels_is_named(tmp_path, overwritten, symptom):
    (tmp_path / "cv2.py").write_text(overwritten)
    (record := tmp_path / "opencv_python-4.10.0.dist-info").mkdir()
    (record / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: opencv-python\nVersion: 4.10.0\n"
    )
    result = run_python(
        "import actbench._utils.opencv as o; o.dual_tvl1()", PYTHONPATH=str(tmp_path)
    )
    message = result.stderr.splitlines()[-1]
    assert symptom in message
    assert "overwrite each other's cv2: opencv-contrib-python-headless, opencv-python." in message
