import pytest

from actbench.errors import InputError
from actbench.evaluation.tasks import load_task
from actbench.evaluation.variants import make_variants
from actbench.shipped import shipped_files


@pytest.mark.parametrize("name", shipped_files("tasks"))
def test_shipped_tasks_name_real_methods(name):
    task = load_task(name)
    assert [each.method.name for each in make_variants(task.methods, task.recipe)] == task.methods


def test_a_task_from_a_windows_editor(tmp_path):
    (path := tmp_path / "t.toml").write_bytes(
        b'\xef\xbb\xbfdataset = "JHMDB"\r\nmethods = ["MOS"]\r\n'
    )
    task = load_task(str(path))
    assert (task.dataset, task.methods, task.splits) == ("jhmdb", ["mos"], None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('dataset = "a"', "methods: Field required"),
        ('dataset = "a"\nmethods = ["mos"]\nsplit = 1', "split: Extra"),
        ("dataset = jhmdb", "not TOML"),
    ],
)
def test_a_bad_task_is_named(tmp_path, text, cause):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_task(str(tmp_path / "t.toml"))
