import pytest


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.second_tool)])
def database(request):
    if request.param == "postgres":
        request.getfixturevalue("on_postgres")
    return request.param
