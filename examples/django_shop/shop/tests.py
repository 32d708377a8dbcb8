from django.test import TestCase

from alkstore.django import app

from .models import Order


class OrderTests(TestCase):
    def test_an_order_is_confirmed(self):
        self.client.post("/orders", {"email": "ada@example.com", "quantity": 2})

        assert app.drain() == 1
        assert Order.objects.get().confirmed

    def test_an_order_that_rolls_back_leaves_no_job(self):
        response = self.client.post("/orders", {"email": "ada@example.com", "quantity": 99})

        assert response.status_code == 409
        assert app.drain() == 0
