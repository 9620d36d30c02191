from expweights.core.files import locked, replacing


def test_the_longest_names_are_written_and_share_no_draft(tmp_path):
    first, second = (tmp_path / f"{'予' * 83}{end}.csv" for end in "ab")
    with locked(first), locked(second), replacing(first) as one, replacing(second) as other:
        one.write(b"1")
        other.write(b"2")
    assert (first.read_bytes(), second.read_bytes()) == (b"1", b"2")
    assert len(list(tmp_path.iterdir())) == 2
