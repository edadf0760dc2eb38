// The user's own shell. It goes on running when the page is closed.

import { make } from "../api.js";

export async function start(session, panel) {
  const frame = make("iframe", { title: "Terminal", src: new URL("terminal-frame.html", import.meta.url) });
  const [ports, status] = [make("p", { className: "lasting" }), make("p", { className: "lasting", role: "status" })];
  panel.append(ports, status, make("div", { className: "framed" }, frame));
  await new Promise((resolve) => (frame.onload = resolve));
  const terminal = frame.contentWindow.openTerminal();
  let socket = null;

  const size = () => [terminal.rows, terminal.cols];
  const send = (message) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify(message));

  function portButton({ port, url }) {
    const button = make("button", { className: "small" }, `Show port ${port}`);
    button.dataset.previews = url;
    return button;
  }

  function connect() {
    let problem = "";
    status.replaceChildren();
    sessionStorage.setItem(`terminal-${session}`, "open");
    socket = new WebSocket(`ws://${location.host}/parts/sessions/${session}/terminal`, ["tinyharness", localStorage.pageKey]);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      terminal.reset();
      send({ size: size() });
    };
    socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return terminal.write(new Uint8Array(data));
      const news = JSON.parse(data);
      problem = news.problem;
      ports.replaceChildren(...(news.ports ?? []).map(portButton));
      if (news.ports?.length) ports.append("The agent's commands can reach what listens here.");
    };
    socket.onclose = () => {
      sessionStorage.removeItem(`terminal-${session}`);
      ports.replaceChildren();
      const again = make("button", { className: "small", onclick: () => (connect(), terminal.focus()) }, "Start a shell");
      status.replaceChildren(problem || "The shell has ended.", again);
    };
  }

  terminal.onData((text) => send({ text }));
  terminal.onResize(() => send({ size: size() }));
  // Leaving the page closes the socket, and that is not the shell's end.
  addEventListener("beforeunload", () => (socket.onclose = null));
  connect();
  return { focus: () => terminal.focus() };
}
