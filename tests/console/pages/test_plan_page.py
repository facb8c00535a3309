from support.flows import gate, sequence


def refund(threshold):
    return sequence(gate(stages=[{"approvers": ["role:finance"], "when": f"amount > {threshold}"}]))


def test_admins_see_the_plan_between_two_versions_in_either_direction(bench, site, admin):
    run_id = bench.start(refund(1000), {"amount": 2000})
    bench.save(refund(5000))
    forward, back = (
        admin.open(f"/dashboard/workflows/flow/compare{query}").text for query in ("", "?base=2&version=1")
    )
    assert "Weaker. Something may pass" in forward
    assert f"{run_id} review: 1 of role:finance Nobody" in forward
    assert "Not weaker." in back
    assert f"{run_id} Nobody review: 1 of role:finance" in back
    bench.user("vic", "viewer")
    assert run_id not in site.visitor("vic").open("/dashboard/workflows/flow/compare").text
