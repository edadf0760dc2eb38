// Signs the browser in, and shows the page that the address names.
// A navigation can carry only cookies, which other ports receive too. So the page is fetched, with its key in a header.
// This is not a module, so that the key is stored before the document has loaded.

(() => {
  const address = new URL(location.href);

  function signIn(pageKey) {
    if (pageKey) localStorage.pageKey = pageKey;
    address.searchParams.delete("token");
    // Any site can link here, so only a link that signs in may put words into the prompt.
    if (!pageKey && new URLSearchParams(address.hash.slice(1)).has("prompt")) address.hash = "";
    history.replaceState(null, "", address);
  }

  async function showPage() {
    const response = await fetch(address, { headers: { Authorization: `Bearer ${localStorage.pageKey ?? ""}` } });
    if (response.status === 401) return explain("Not signed in");
    if (!response.headers.get("Content-Type").startsWith("text/html")) return explain("There is no such page");
    const html = await response.text();
    if (response.redirected) history.replaceState(null, "", response.url);
    // Unlike innerHTML, this runs the page's scripts as a navigation does.
    document.open();
    document.write(html);
    document.close();
  }

  async function explain(heading) {
    await parsed;
    const notice = document.getElementById("no-page");
    notice.querySelector("h1").textContent = heading;
    notice.hidden = false;
    // Running `tinyharness` signs in from a new tab, and this one then follows.
    addEventListener("storage", ({ key }) => key === "pageKey" && location.reload());
  }

  const parsed = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
  signIn(document.currentScript.dataset.pageKey);
  showPage().catch(() => explain("TinyHarness does not answer"));
})();
