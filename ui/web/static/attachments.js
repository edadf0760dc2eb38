// What goes with the next prompt: images, long pastes, and comments on a diff.
// They are kept in IndexedDB, since one image can be more than localStorage holds.

import { byId, complain, make } from "./api.js";

const IMAGE_TYPES = byId("files").accept.split(",");
const [IMAGES, IMAGE_MIB] = [4, 5];

const result = (request) =>
  new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));
const database = result(
  Object.assign(indexedDB.open("drafts", 1), { onupgradeneeded: ({ target }) => target.result.createObjectStore("attachments") }),
);

// Reads and writes in one transaction, so that two tabs never overwrite each other's attachments.
async function stored(session, update = null) {
  const store = (await database).transaction("attachments", "readwrite").objectStore("attachments");
  const found = ((await result(store.get(session))) ?? []).map((item, n) => ({ id: n, ...item }));
  if (!update) return found;
  const items = update(found);
  await result(items.length ? store.put(items, session) : store.delete(session));
}

export class Attachments extends EventTarget {
  // Each attachment is { id, label } with either `text`, or `mimeType` and `data`. A comment also has its `place`.
  items = [];

  constructor(session, onChange) {
    super();
    Object.assign(this, { session, onChange, otherTabs: new BroadcastChannel(`attachments-${session}`) });
    this.otherTabs.onmessage = () => stored(session).then((found) => this.#draw(found), complain);
    this.loaded = stored(session).then((found) => this.#draw([...found, ...this.items]), complain);
  }

  add(item) {
    const added = { id: crypto.randomUUID(), ...item };
    this.#change((items) => [...items.filter(({ id }) => id !== added.id), added]);
  }

  remove(gone) {
    if (gone.length) this.#change((items) => items.filter(({ id }) => !gone.some((item) => item.id === id)));
  }

  async addImages(files) {
    for (const file of files) {
      if (!IMAGE_TYPES.includes(file.type)) return complain({ message: `${file.name} is not a PNG, JPEG, GIF or WebP image.` });
      if (file.size > IMAGE_MIB * 2 ** 20 || this.items.filter(({ data }) => data).length === IMAGES) {
        return complain({ message: `A prompt may have ${IMAGES} images of ${IMAGE_MIB} MiB each.` });
      }
      const reader = new FileReader();
      reader.readAsDataURL(file);
      await new Promise((resolve) => (reader.onloadend = resolve));
      this.add({ label: file.name, mimeType: file.type, data: reader.result.split(",")[1] });
    }
  }

  #change(update) {
    this.#draw(update(this.items));
    this.#save(update);
  }

  async #save(update) {
    this.onChange();
    byId("attachments").ariaBusy = "true";
    await stored(this.session, update).catch(complain);
    byId("attachments").ariaBusy = null;
    this.otherTabs.postMessage("");
  }

  #draw(items) {
    this.items = items;
    byId("attachments").replaceChildren(...items.map((item) => this.#chip(item)));
    this.dispatchEvent(new Event("change"));
  }

  #chip(item) {
    const remove = () => {
      this.remove([item]);
      byId("prompt").focus();
    };
    const button = make("button", { type: "button", className: "plain", ariaLabel: `Remove ${item.label}`, onclick: remove }, "×");
    if (item.data) {
      return make("div", { className: "chip" }, make("img", { alt: item.label, src: `data:${item.mimeType};base64,${item.data}` }), button);
    }
    const editor = make("textarea", { ariaLabel: item.label, value: item.text, rows: 8, spellcheck: false });
    editor.oninput = () => {
      item.text = editor.value;
      this.#save((items) => items.map((other) => (other.id === item.id ? item : other)));
      this.dispatchEvent(new Event("change"));
    };
    return make("div", { className: "chip" }, make("details", {}, make("summary", {}, item.label), editor), button);
  }
}
