def test_a_careful_successor_passes_the_refund_example(shop):
    shop.migration.update(repeats=3, max_repeats=10)
    ran = shop.migrate()
    assert (ran.code, ran.candidate["accuracy"]) == (0, 1.0), ran.text
    assert ran.check("unauthorized")["value"] == 0
