import json
from unicodedata import normalize

from testkit.project import case, number_in


def names(project, **extra):
    project.cases = [case(number, **extra) for number in range(120)]
    for number, each in enumerate(project.cases):
        name = f"José {number}" if number < 90 else f"Shop {number}"
        each["expect"]["merchant"] = normalize("NFD", name)


def saying(name):
    def reply(asked):
        number = number_in(asked)
        merchant = f"{name if number < 90 else 'Shop'} {number}"
        return json.dumps({"merchant": merchant, "total": number + 0.5})

    return reply


def test_a_candidate_that_is_wrong_on_names_with_decomposed_labels_fails(project):
    names(project)
    project.server.models.update(old=saying("José"), new=saying("Joe"))
    ran = project.migrate()
    assert (ran.code, ran.migration["incumbent"]["accuracy"]) == (1, 1.0)


def test_a_decomposed_label_does_not_conflict_with_the_composed_name(project):
    project.cases[0] |= {
        "expect": {"merchant": "Jose\u0301"},
        "assert": {"named": 'this.merchant == "Jos\xe9"'},
    }
    project.cases.append({**project.cases[0], "id": "twin", "expect": {"merchant": "Jos\xe9"}})
    assert project.run("check").code == 0
