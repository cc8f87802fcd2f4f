// Signs in with the token in a link's fragment, which the browser has sent to no one.

function followLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.querySelector("form.entrance");
  form.elements.token.value = token;
  form.submit();
}

// A link that is pasted over this page's own address loads no new page.
addEventListener("hashchange", followLink);
followLink();
