import pytest

from actbench._utils.files import shipped_files
from actbench.errors import InputError
from actbench.experiment.tasks import load_task
from actbench.experiment.variants import make_entries
from actbench.protocols.registry import get_protocol


@pytest.mark.parametrize("name", shipped_files("tasks"))
def test_shipped_tasks_name_real_methods(name):
    task = load_task(name)
    entries = make_entries(task.methods, task.recipe, task.settings)
    names = [each.method_name for each in entries]
    assert names == [text.partition("[")[0] for text in task.methods]
    if task.published:
        assert task.published.mean.keys() <= set(names)
        for method, figures in task.published.by_split.items():
            assert sum(figures) / 3 == pytest.approx(task.published.mean[method], abs=0.15)


def test_the_encodings_task_changes_only_the_encoding():
    task = load_task("encodings-ucf101")
    mos, xy = (vars(e.parameters) for e in make_entries(task.methods, task.recipe, task.settings))
    assert {key for key in mos if mos[key] != xy.get(key)} == {
        "bound_px",
        "threshold",
        "masked",
        "back_to_xy",
        "scaling",
    }


def test_a_task_from_a_windows_editor(tmp_path):
    (path := tmp_path / "t.toml").write_bytes(
        b'\xef\xbb\xbfdataset = "JHMDB"\r\nmethods = ["MOS"]\r\n'
    )
    task = load_task(str(path))
    assert (task.datasets, task.methods, task.splits) == (["jhmdb"], ["MOS"], None)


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


def test_published_figures_stand_only_beside_runs_under_their_protocol():
    task = load_task("mos-ucf101")
    assert task.published_for(get_protocol("official")).mean
    assert task.published_for(get_protocol("few-shot[k=4]")) is None


@pytest.mark.parametrize(("name", "rows"), [("table2-ucf101", 25), ("table3-hmdb51", 21)])
def test_each_row_of_the_papers_tables_has_its_figure_either_beside_it_or_apart(name, rows):
    task = load_task(name)
    apart = {reference.model.partition(",")[0] for reference in task.references}
    assert len(task.methods) == len(task.published.mean) + len(apart) == rows
    assert {"fstcn", "two-stream-2014", "composite-lstm"} <= apart - task.published.mean.keys()
