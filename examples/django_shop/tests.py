from django.db import transaction
from django.test import TransactionTestCase

import alkstore.testing

from .tasks import app, place_order


class OrderTests(TransactionTestCase):  # TestCase never commits, so drain() would see no job.
    def setUp(self):
        alkstore.testing.reset(app.store)
        self.addCleanup(app.close)

    def test_an_order_is_confirmed_once(self):
        order = place_order("ada@example.com")
        assert app.drain() == 1
        order.refresh_from_db()
        assert order.confirmations == 1

    def test_a_rollback_leaves_no_job(self):
        with transaction.atomic():
            place_order("ada@example.com")
            transaction.set_rollback(True)
        assert app.drain() == 0
