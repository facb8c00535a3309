from orchestrator.definition.reading.files import check_file

RELEASE = """\
name: Release
defaults: &shared
  version: 1.30
  fine: [1.0, 42, -0.5, "00420", true]
  commit: &commit 1234e56
nodes:
  - id: send
    type: celery_task
    config:
      task: send
      queue: mine
      timeout_seconds: 1.50
      args:
        - {zip: 00420}
        - *commit
      kwargs: {<<: *shared, commit: abc}
"""


def test_numbers_in_data_that_yaml_would_rewrite_are_named_with_their_line(tmp_path):
    (file := tmp_path / "release.yaml").write_text(RELEASE)
    warnings = [each.removeprefix(f"{file}:") for each in check_file(file).warnings]
    assert warnings[0] == "3: defaults.version: '1.30' is read as the number 1.3; quote it to keep its digits"
    assert [each.partition(" is read")[0] for each in warnings[1:]] == [
        "5: defaults.commit: '1234e56'",
        "14: nodes[0].config.args[0].zip: '00420'",
        "15: nodes[0].config.args[1]: '1234e56'",
        "3: nodes[0].config.kwargs.version: '1.30'",
    ]


def test_json_gets_no_such_warning(tmp_path):
    (file := tmp_path / "a.json").write_text('{"name":"A","defaults":{"a":1.30},"nodes":[{"id":"a","type":"trigger"}]}')
    assert check_file(file).warnings == []
