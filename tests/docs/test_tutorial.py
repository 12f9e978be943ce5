from support.walkthrough import Reader


def test_tutorial_prints_what_it_shows(tmp_path, start_server):
    reader = Reader(tmp_path, start_server)
    reader.follow("docs/tutorial.md")

    scores = [prediction["scores"]["1"] for prediction in reader.predictions]
    midnight, _, _, midnight_again, before_the_label, after_the_label, _ = scores
    assert midnight_again == midnight
    assert after_the_label > before_the_label
    report = (tmp_path / "tutorial/model/releases/1/report.html").read_text()
    assert "What history leans on" in report
