import pytest

from experiments.sessions import import_sessions, read_sessions


@pytest.fixture
def imported(tmp_path):
    """Import each text as a file, and give the sessions' columns as lists."""

    def run(*texts, grammar="A", suffix=".csv", **options):
        files = [tmp_path / f"p{index}_raw{suffix}" for index in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text, encoding="utf-8")
        run.summary = import_sessions(files, grammar, tmp_path / "out", **options)
        trials = read_sessions(tmp_path / "out").astype(object)
        return trials.where(trials.notna(), None).to_dict("list")

    return run
