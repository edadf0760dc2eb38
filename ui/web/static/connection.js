// The stream of frames. It imports nothing, so it connects while the rest of the page is still loading.

const RECONNECT_MILLISECONDS = 500;
let [socket, turns, listen] = [null, "", null];
const listener = new Promise((resolve) => (listen = resolve));

// Takes { onFrame(frame, isFirst), onLost() }.
export { listen };

export function connect(turnsWanted = turns) {
  socket?.close();
  turns = turnsWanted;
  const query = new URLSearchParams({ turns, from: location.hash.split("-").pop() });
  // A WebSocket takes no headers, so the key goes as a subprotocol.
  const own = new WebSocket(`ws://${location.host}/parts${location.pathname}/events?${query}`, ["tinyharness", localStorage.pageKey]);
  socket = own;
  let frames = 0;
  own.onmessage = async ({ data }) => {
    (await listener).onFrame(JSON.parse(data), frames++ === 0);
    own.send("");
  };
  own.onclose = async () => {
    if (own !== socket) return;
    (await listener).onLost();
    // A browser waits ever longer between failed WebSockets, so ask plainly until the gateway answers.
    do await new Promise((resolve) => setTimeout(resolve, RECONNECT_MILLISECONDS));
    while (!(await fetch("/static/icon.svg", { cache: "no-store" }).then(({ ok }) => ok, () => false)));
    if (own === socket) connect();
  };
}

connect();
