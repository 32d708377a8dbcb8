from alkstore.testing import check_formulas
from alkstore_domain import formulas
from tests.domain.effort import EXAMPLES


def test_the_domains_formulas_keep_to_the_pinned_text():
    assert check_formulas(formulas, examples=EXAMPLES) is None
