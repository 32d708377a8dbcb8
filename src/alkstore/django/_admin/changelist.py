"""The list of jobs: Django's `ChangeList`, filled by a search of the store and paged by cursor."""

from collections.abc import Iterable
from typing import Any

from django.contrib.admin import SimpleListFilter
from django.contrib.admin.views.main import ChangeList
from django.http import HttpRequest
from django.utils import timezone

from alkstore._listing import page_links
from alkstore._query import STATES, Query
from alkstore._views import printable, sentence
from alkstore.django._admin.common import store_admin
from alkstore.django._app import get_app
from alkstore.django.models import AlkstoreJob
from alkstore_app.app import registry_of
from alkstore_app.services.jobs.search import SearchPage
from alkstore_domain.errors import InvalidArgument

BUDGET_S = 0.5
_CURSORS = ("before", "after")


class _StateFilter(SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(state, state) for state in STATES]


class _QueueFilter(SimpleListFilter):
    title = parameter_name = "queue"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return _choices(store_admin().queue_names(), self.value())


class _TaskFilter(SimpleListFilter):
    """It offers the tasks that this process or a worker knows, since finding the stored ones would read every job."""

    title = parameter_name = "task"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        registry = registry_of(get_app())
        # A worker also lists the other names of each task, which few jobs have.
        served = (task for worker in store_admin().workers() for task in worker.tasks if registry.find(task) is None)
        external = registry.external.names() if registry.external else ()
        return _choices([*registry.tasks, *external, *served], self.value())


def _choices(names: Iterable[str], chosen: str | None) -> list[tuple[str, str]]:
    return [(name, printable(name)) for name in sorted({*names, chosen or ""}) if name]


class JobList(ChangeList):
    problem: str | None = None

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> Any:
        """Django sets up its filters here. The queryset itself is never read."""
        for name in _CURSORS:  # a new search or filter starts at the newest job
            self.params.pop(name, None)
            self.filter_params.pop(name, None)
        given: Any = self.get_filters_params()
        self.has_active_filters = bool(given)
        self.clear_all_filters_qs = self.get_query_string(dict.fromkeys(given))
        kinds = (_StateFilter, _QueueFilter, _TaskFilter)
        specs = (kind(request, dict(given), self.model, self.model_admin) for kind in kinds)
        self.filter_specs, self.has_filters = [spec for spec in specs if spec.has_output()], True
        return self.root_queryset

    def get_results(self, request: HttpRequest) -> None:
        try:
            before, after = (_cursor(request, name) for name in _CURSORS)
            self.page = self._search(request, before, after)
        except InvalidArgument as error:  # the search box stays, so that the mistake can be corrected
            self.page, self.problem, before, after = SearchPage([], None, 0), sentence(error), None, None
        self.newer, self.older, self.further = page_links(
            self.page, self.list_per_page, before, after, self.get_query_string
        )
        self.newest = self.get_query_string()
        self.result_list = [AlkstoreJob.of(job) for job in self.page.jobs]
        # There is no total, because counting the matches could read every job.
        self.result_count = self.full_result_count = len(self.result_list)
        self.show_admin_actions = bool(self.result_list)
        self.show_full_result_count = self.can_show_all = self.multi_page = False

    def _search(self, request: HttpRequest, before: int | None, after: int | None) -> SearchPage:
        if unknown := sorted(self.get_filters_params().keys() - set(Query._fields)):
            raise InvalidArgument(f"jobs cannot be filtered by {unknown[0]!r}")
        admin = store_admin()
        wanted = Query.of(request.GET.dict()).to_filter(admin.now(), zone=timezone.get_current_timezone())
        return admin.search(wanted, before, self.list_per_page, BUDGET_S, after=after)


def _cursor(request: HttpRequest, name: str) -> int | None:
    try:
        return int(request.GET.dict()[name]) if name in request.GET else None
    except ValueError:
        raise InvalidArgument(f"{name} must be a job's id") from None
