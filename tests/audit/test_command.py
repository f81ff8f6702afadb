def test_an_unsatisfiable_case_refuses_the_migration_before_any_call(project):
    project.cases[7]["assert"] = {"no_tax": "this.tax == null"}
    ran = project.migrate()
    assert (ran.code, ran.migration["verdict"]) == (4, "refused")
    assert (
        ran.findings("unsatisfiable")[0]["case"]
        == ran.findings("undefined_name")[0]["case"]
        == "c7"
    )
    assert not project.server.asked


def test_check_gives_the_file_the_line_the_expression_and_the_fix(project):
    project.cases[7]["assert"] = {"no_tax": "this.tax == null"}
    ran = project.run("check")
    assert ran.code == 4
    for part in ("cases.jsonl:8", "this.tax == null", "undefined name", "`this.tax == none`"):
        assert part in ran.text


def test_a_vacuous_assertion_is_only_a_warning(project):
    project.migration["assert"] = {"named": "this.merchant|length >= 0"}
    ran = project.run("check", "--json")
    assert (ran.code, ran.findings("vacuous")[0]["severity"]) == (0, "warning")
