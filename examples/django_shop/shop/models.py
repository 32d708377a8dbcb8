from django.db import models


class Order(models.Model):
    email = models.EmailField()
    quantity = models.PositiveIntegerField()
    confirmed = models.BooleanField(default=False)
