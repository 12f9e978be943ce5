from support.walkthrough import Reader


def test_guide_prints_what_it_shows(tmp_path, start_server):
    reader = Reader(tmp_path, start_server)
    reader.follow("docs/guides/plain-graph.md")
    assert reader.served_release() == 1  # the last step rolls back
