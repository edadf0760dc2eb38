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
const stored = async (use) => result(use((await database).transaction("attachments", "readwrite").objectStore("attachments")));

export class Attachments {
  // Each attachment is { label } with either `text`, or `mimeType` and `data`.
  items = [];

  constructor(session, onChange) {
    Object.assign(this, { session, onChange });
    this.loaded = stored((store) => store.get(session)).then((found) => {
      this.items.unshift(...(found ?? []));
      this.#draw();
    }, complain);
  }

  add(item) {
    this.replace([...this.items, item]);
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

  replace(items) {
    this.items = items;
    this.#draw();
    this.#save();
  }

  #save() {
    this.onChange();
    const [list, { session, items }] = [byId("attachments"), this];
    list.ariaBusy = "true";
    stored((store) => (items.length ? store.put(items, session) : store.delete(session))).then(() => (list.ariaBusy = null), complain);
  }

  #draw() {
    byId("attachments").replaceChildren(...this.items.map((item) => this.#chip(item)));
  }

  #chip(item) {
    const remove = () => {
      this.replace(this.items.filter((other) => other !== item));
      byId("prompt").focus();
    };
    const button = make("button", { type: "button", className: "plain", ariaLabel: `Remove ${item.label}`, onclick: remove }, "×");
    if (item.data) {
      return make("div", { className: "chip" }, make("img", { alt: item.label, src: `data:${item.mimeType};base64,${item.data}` }), button);
    }
    const editor = make("textarea", { ariaLabel: item.label, value: item.text, rows: 8, spellcheck: false });
    editor.oninput = () => {
      item.text = editor.value;
      this.#save();
    };
    return make("div", { className: "chip" }, make("details", {}, make("summary", {}, item.label), editor), button);
  }
}
