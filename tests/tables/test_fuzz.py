from tests.tables.fuzz import try_case


def test_damaged_tables_give_a_result_or_a_refusal(tmp_path):
    assert {try_case(seed, tmp_path) for seed in [*range(150), 1490, 3514]} == {"read", "refused"}
