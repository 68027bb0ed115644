"""A release reads, and continues, a run log with attachments, which it does not know."""

import steptally
from support.paths import ROOT
from support.reading import series_in

# Its records must not pass for those of the run.
IMAGE = b"\x89PNG\r\n\x1a\n" + (ROOT / "tests" / "golden" / "v1.tally").read_bytes() * 40


def go_on_from_step_3(rank, folder):
    history = steptally.read(folder)
    found = {name: list(history[name].steps) for name in history}
    with steptally.Run(folder) as run:
        opened_at = run.step
        run.rewind(3)
        run.log("loss", 3)
    return found, [event["kind"] for event in history.events], opened_at


def test_a_release_gets_the_right_scalars_and_its_rewind_supersedes_attachments(release, tmp_path):
    with steptally.Run(tmp_path) as run:
        for step in range(6):
            run.log_dict({} if step % 2 else {"loss": step})
            run.log_image("picture", IMAGE)
            run.commit()
    assert release.run(1, go_on_from_step_3, tmp_path) == [({"loss": [0, 2, 4]}, [], 6)]
    assert series_in(tmp_path) == {"loss": [(0, 0), (2, 2), (3, 3)]}
    pictures = steptally.read(tmp_path).media["picture"]
    assert [(each["step"], each["data"]) for each in pictures] == [(n, IMAGE) for n in range(3)]
