"""What an annotator does, through Label Studio's own API and pages."""

from contextlib import closing

import httpx
from local_label_studio import USERNAME

from deixis.fields import new_id


class Annotator:
    def __init__(self, label_studio, token=None, account=None):
        self.account = account
        headers = {"Authorization": f"Token {token or label_studio.token}"}
        self.http = httpx.Client(base_url=f"{label_studio.url}/api", headers=headers, timeout=60)

    def close(self):
        self.http.close()

    def tasks(self, project):
        export = {"exportType": "JSON", "download_all_tasks": "true"}
        found = (
            self.http.get(f"/projects/{project}/export", params=export).raise_for_status().json()
        )
        return sorted(found, key=lambda task: task["id"])

    def prefill(self, task):
        (prediction,) = self.http.get(f"/tasks/{task['id']}").json()["predictions"]
        return prediction

    def submit(self, task, result, **more):
        reply = self.http.post(f"/tasks/{task['id']}/annotations/", json={"result": result, **more})
        return reply.raise_for_status().json()["id"]


def invite(label_studio):
    """Another annotator, who has signed up by the invitation link."""
    with closing(Annotator(label_studio)) as admin:
        link = admin.http.get("/invite").json()["invite_url"]
    with httpx.Client(base_url=label_studio.url, timeout=60) as browser:
        browser.get(link)
        account = {"email": f"{new_id()}@deixis.localhost", "password": new_id()}
        browser.post(link, data=account | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        token = browser.get("/api/current-user/token").raise_for_status().json()["token"]
    return Annotator(label_studio, token, account)


def region(region_id, start, end, kind="speech", text=None, speaker=None):
    parts = [("kind", "labels", "labels", kind), ("text", "textarea", "text", text)]
    parts.append(("speaker", "choices", "choices", speaker))
    return [
        {
            "id": region_id,
            "from_name": control,
            "to_name": "audio",
            "type": part_type,
            "value": {"start": start, "end": end, key: [content]},
        }
        for control, part_type, key, content in parts
        if content is not None
    ]


def worker_settings(label_studio, **more):
    return {
        "DEIXIS_LABEL_STUDIO_URL": label_studio.url,
        "DEIXIS_LABEL_STUDIO_TOKEN": label_studio.token,
        **more,
    }


def start_labelling(page, project_url):
    """As annotators are told to: only this button has Label Studio give each their own task."""
    page.goto(project_url)
    page.get_by_role("button", name="Label All Tasks").click()


def log_in(page, label_studio, account=None):
    account = account or {"email": USERNAME, "password": label_studio.password}
    page.goto(f"{label_studio.url}/user/login/")
    for field, value in account.items():
        page.fill(f"#{field}", value)
    with page.expect_navigation():
        page.click("button[type=submit]")
