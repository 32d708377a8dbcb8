"""Jobs in Django's admin. Django imports this module only if the admin is installed."""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.templatetags.admin_urls import add_preserved_filters
from django.contrib.admin.utils import quote, unquote
from django.core.exceptions import PermissionDenied
from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse

from alkstore._listing import row_view
from alkstore._query import Query
from alkstore._views import printable, sentence, shortened
from alkstore.django._admin import changes
from alkstore.django._admin.changelist import JobList
from alkstore.django._admin.common import find_job, local_time
from alkstore.django._admin.job_page import job_context
from alkstore.django.models import AlkstoreJob
from alkstore_domain.errors import AlkstoreError

__all__ = ["JobAdmin"]

_ERROR_LENGTH = 80


@admin.register(AlkstoreJob)
class JobAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """It is registered on the default site. For another, call `site.register(AlkstoreJob, JobAdmin)`."""

    actions = None  # Django's actions, and a site's own, work on querysets
    change_list_template = "admin/alkstore/job/change_list.html"
    list_display = ("job", "task", "arguments", "queue", "state", "attempts", "when", "last_error")
    list_display_links = ("job", "task")
    list_per_page = 50
    search_fields = ("id",)  # any value makes Django draw the search box
    search_help_text = (
        "Text matches arguments and errors. Also: order=4711, meta.request_id=r7, key:user-9, error_type:KeyError,"
        " since:2h, or #12 for that job."
    )
    show_facets = admin.ShowFacets.NEVER
    sortable_by = ()

    class Media:
        css = {"all": ("alkstore/admin.css",)}  # noqa: RUF012

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def get_urls(self) -> list[URLPattern]:
        return [
            path("", self._wrap(self.changelist_view), name="alkstore_alkstorejob_changelist"),
            path("<path:object_id>/change/", self._wrap(self.change_view), name="alkstore_alkstorejob_change"),
            path("<path:object_id>/history/", self._wrap(self.history_view), name="alkstore_alkstorejob_history"),
        ]

    def _wrap(self, view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
        def guarded(request: HttpRequest, **arguments: str) -> HttpResponse:
            if not self.has_view_or_change_permission(request):
                raise PermissionDenied
            try:
                return view(request, **arguments)
            except AlkstoreError as error:
                return self._render(request, "unavailable", {"title": "Jobs", "problem": sentence(error)}, status=503)

        wrapped = self.admin_site.admin_view(update_wrapper(guarded, view))
        # The store has connections of its own. On SQLite they would wait for the lock of the request's transaction.
        for alias in connections:
            wrapped = transaction.non_atomic_requests(alias)(wrapped)
        return wrapped

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[JobList]:
        return JobList

    def get_list_display(self, request: HttpRequest) -> Any:
        return ("action_checkbox", *self.list_display) if changes.permitted(self, request) else self.list_display

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> AlkstoreJob | None:
        return find_job(object_id)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if request.method == "POST":
            return self._change(request, request.POST.getlist(ACTION_CHECKBOX_NAME), request.get_full_path())
        if job_id := Query.of(request.GET.dict()).job_id():
            return HttpResponseRedirect(self._url("change", quote(job_id)))
        context: dict[str, Any] = {"title": "Jobs"}
        if offered := changes.permitted(self, request):
            form: Any = self.action_form(auto_id=False)
            form.fields["action"].choices = [("", "---------"), *((each.action, each.label) for each in offered)]
            context["action_form"] = form
        return super().changelist_view(request, context | (extra_context or {}))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        filters: Any = {"preserved_filters": self.get_preserved_filters(request), "opts": self.opts}
        the_list, job_id = add_preserved_filters(filters, self._url("changelist")), unquote(object_id)
        if request.method == "POST":
            # The list comes next, since a requeued job may be done and deleted before its page could load.
            return self._change(request, [job_id], the_list)
        if (job := self.get_object(request, job_id)) is None:
            self.message_user(request, changes.no_such_job(job_id), messages.WARNING)
            return HttpResponseRedirect(the_list)
        buttons = [each for each in changes.permitted(self, request) if each.applies_to(job)]
        context = job_context(job.stored, request.GET.get("steps")) | {"title": str(job), "original": job}
        return self._render(request, "job", context | {"buttons": buttons} | (extra_context or {}))

    def _change(self, request: HttpRequest, ids: list[str], next_page: str) -> HttpResponse:
        change = changes.CHANGES.get(request.POST.get("action", ""))
        if change is None or not ids:
            self.message_user(request, "Choose an action and at least one job. Nothing was changed.", messages.WARNING)
            return HttpResponseRedirect(next_page)
        if change not in changes.permitted(self, request):
            raise PermissionDenied
        if change is changes.CANCEL and request.POST.get("post") != "yes":
            live = [job for job in map(find_job, ids) if job is not None and change.applies_to(job)]
            if live:
                context = {"title": "Are you sure?", "original": "Cancel", "jobs": live, "back": next_page}
                return self._render(request, "cancel", context | {"ended": len(ids) - len(live)})
        changes.apply(self, request, change, ids)
        return HttpResponseRedirect(next_page)

    def _url(self, name: str, *arguments: str) -> str:
        return reverse(f"admin:alkstore_alkstorejob_{name}", args=arguments, current_app=self.admin_site.name)

    def _render(self, request: HttpRequest, template: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
        request.current_app = self.admin_site.name
        common = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "media": self.media,
            "has_view_permission": True,
            "preserved_filters": self.get_preserved_filters(request),
        }
        return TemplateResponse(request, f"admin/alkstore/job/{template}.html", common | context, status=status)

    # The list's columns.

    def job(self, job: AlkstoreJob) -> str:
        return str(job.id)

    def task(self, job: AlkstoreJob) -> str | None:
        return job.stored.task and printable(job.stored.task)

    def arguments(self, job: AlkstoreJob) -> str:
        return printable(row_view(job.stored)["arguments"])

    def queue(self, job: AlkstoreJob) -> str:
        return printable(job.stored.queue)

    def state(self, job: AlkstoreJob) -> str:
        return job.stored.state.value

    def attempts(self, job: AlkstoreJob) -> str:
        return f"{job.stored.attempts} of {job.stored.max_attempts}"

    def when(self, job: AlkstoreJob) -> str:
        row = row_view(job.stored)
        return f"{row['event']} {local_time(row['at'])}".strip()

    def last_error(self, job: AlkstoreJob) -> str:
        return printable(shortened(row_view(job.stored)["error"], _ERROR_LENGTH))
