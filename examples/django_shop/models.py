from django.db import models


class Order(models.Model):
    email = models.EmailField()
    confirmations = models.IntegerField(default=0)
