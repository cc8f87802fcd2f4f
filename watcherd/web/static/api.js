// Calls the JSON API, with the browser's sign-in.

// A refusal is thrown as an Error that also has the `status` and the whole `reply`.
export async function call(url, body, method = "POST") {
  const sent = body && {
    method,
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(url, sent).catch(() => {
    throw new Error("The daemon does not answer.");
  });
  if (response.ok) return response.json();
  const { status } = response;
  if (status === 401)
    throw new Error("You are signed out. Sign in again in another tab, then retry.");
  const reply = await response.json().catch(() => ({}));
  throw Object.assign(new Error(reply.error ?? `The daemon answered ${status}.`), {
    status,
    reply,
  });
}

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));
