// Where the pages get their data, and how they save decisions. An image is known by its position,
// which means something only within one scene, so every request names the scene that it is about.

const snapshot = JSON.parse(document.getElementById("snapshot").textContent);
const live = !snapshot;
const token = new URLSearchParams(location.search).get("token");

const questionKey = (view, sent) =>
  JSON.stringify([view, Object.entries(sent).sort(([a], [b]) => a.localeCompare(b))]);
const answers = new Map(
  snapshot?.answers.map(([view, sent, data]) => [questionKey(view, sent), data]),
);
const cards = new Map(
  Object.entries(snapshot?.cards ?? {}).map(([position, card]) => [Number(position), card]),
);

let about = { scene: "" };
let readableNames = new Map();
const nameOf = (label) => readableNames.get(label) ?? (label || "No label");

class NotInReport extends Error {}

const url = (path, scene = about.scene) => `${path}?${new URLSearchParams({ token, scene })}`;

async function request(path, sent, scene) {
  const options = sent ? { method: "POST", body: JSON.stringify(sent) } : {};
  const response = await fetch(url(path, scene), options).catch(() => {
    throw new Error(
      "The review server does not answer. If it has stopped, start it again and open its new address.",
    );
  });
  if (response.status === 409) setTimeout(follow);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function load(view, sent = {}) {
  if (!live) {
    if (!answers.has(questionKey(view, sent))) throw new NotInReport();
    return answers.get(questionKey(view, sent));
  }
  const { scene } = about,
    answer = await request(`views/${view}`, sent);
  if (scene === about.scene) takeCards(Object.entries(answer.cards));
  return answer.data;
}

async function loadCards(positions) {
  const images = positions.filter((position) => !cards.has(position));
  if (images.length) await load("cards", { images });
}

// The actions whose saving has not been confirmed, and those that can be undone.
const unsaved = new Set(),
  done = [];
let saving = Promise.resolve();

// The server's word on an image counts unless a later decision about it is still on its way.
function takeCards(entries) {
  const settled = entries.filter(
    ([position]) => ![...unsaved].some((action) => action.before.has(Number(position))),
  );
  setCards(settled.map(([position, card]) => [Number(position), card]));
}

function setCards(entries) {
  const changed = new Set();
  for (const [position, card] of entries) {
    if (cards.has(position) && JSON.stringify(cards.get(position)) !== JSON.stringify(card))
      changed.add(position);
    cards.set(position, card);
  }
  if (changed.size) {
    for (const node of document.querySelectorAll("[data-image]"))
      if (changed.has(Number(node.dataset.image))) node.repaint?.();
  }
}

function expected(card, decision, label) {
  const { state, was = card.label, finding, ...rest } = card;
  if (decision === "relabel") return { ...rest, state: "relabelled", label, was };
  if (decision === "undo") return { ...rest, label: was };
  return { ...card, finding: undefined, state: decision === "drop" ? "dropped" : "kept" };
}

// Show a decision at once, and save it behind the earlier ones. `images` and `classes` hold
// [position or name, decision, label, kind]. `applied` and `undone` let a page keep in step.
function decide(decision) {
  const { images = [], classes = [], message, applied, scene = about.scene } = decision;
  const known = images.filter(([position]) => cards.has(position) && scene === about.scene);
  const action = {
    ...decision,
    classes,
    scene,
    page: currentPage,
    before: new Map(known.map(([position]) => [position, cards.get(position)])),
  };
  setCards(
    known.map(([position, ...choice]) => [position, expected(cards.get(position), ...choice)]),
  );
  done.push(action);
  applied?.(action);
  toast(
    message,
    button("Undo", () => undo(action), { look: "quiet" }),
  );
  save(
    action,
    () => ({ images, classes }),
    (error) => {
      takeBack(action);
      const retry = scene === about.scene && (() => decide({ ...decision, scene }));
      alertOf(`Not saved: ${message}. ${error.message}`, retry);
    },
  );
}

function takeBack(action) {
  if (!done.includes(action)) return;
  done.splice(done.indexOf(action), 1);
  setCards([...action.before]);
  if (action.page === currentPage) action.undone?.();
}

function undo(action = done.at(-1)) {
  if (!done.includes(action))
    return toast("There is nothing to undo here. The page Decisions can undo any decision.");
  takeBack(action);
  toast(`Undone: ${action.message}`);
  save(
    { ...action },
    () => action.batch && { revert: action.batch },
    (error) => {
      done.push(action);
      alertOf(`Not undone: ${action.message}. ${error.message}`, () => undo(action));
      catchUp();
    },
  );
}

function save(action, body, failed) {
  unsaved.add(action);
  drawStatus();
  saving = saving.then(async () => {
    try {
      const sent = body();
      if (!sent) return;
      const { data, cards: fresh } = await request(
        "decisions",
        { ...sent, shown: [...action.before.keys()] },
        action.scene,
      );
      const alone = data.progress.batches === about.batches + 1;
      action.batch = data.batch;
      unsaved.delete(action);
      Object.assign(about, data.progress);
      takeCards(Object.entries(fresh));
      if (action.redraws || (sent.revert && action.page !== currentPage)) draw();
      if (!alone || action.classes.length || (currentPage.sync && !action.numbers)) catchUp();
    } catch (error) {
      toast();
      failed(error);
    } finally {
      unsaved.delete(action);
      drawSidebar();
    }
  });
}

// Bring what is on the screen into line with decisions that this page did not foresee.
async function catchUp() {
  const shown = new Set(
    [...document.querySelectorAll("[data-image]")].map((node) => Number(node.dataset.image)),
  );
  try {
    await load("cards", { images: [...cards.keys()].slice(-600).concat([...shown]) });
    await currentPage.sync?.();
  } catch {
    // `follow` reports a server that is gone, and reloads a scene that is stale.
  }
}

// Notice new commits, other reviewers' decisions, and jobs that have ended.
let jobs = {},
  following = false,
  lost = null;

async function follow() {
  if (following || unsaved.size) return;
  following = true;
  try {
    const { batches } = about,
      status = await request("status");
    lost?.remove();
    lost = null;
    for (const [name, job] of Object.entries(status.jobs)) {
      if (jobs[name]?.running && job.error)
        alertOf(`${JOB_FAILURES[name]} ${job.error}`, () => startJob(name));
    }
    const ended = Object.keys(jobs).some(
      (name) => jobs[name].running && !status.jobs[name].running,
    );
    jobs = status.jobs;
    if (status.scene !== about.scene) {
      await enterScene();
      toast("The results have been updated.");
    } else if (status.batches > about.batches && batches === about.batches && !unsaved.size) {
      Object.assign(about, await load("progress"));
      drawSidebar();
      await catchUp();
    } else if (ended) {
      currentPage.jobEnded?.();
    }
    drawStatus();
  } catch (error) {
    lost ??= alertOf(error.message);
  } finally {
    following = false;
  }
}

const JOB_FAILURES = {
  update: "The results could not be updated.",
  prepare: "The search could not be prepared.",
};

async function startJob(name) {
  await saving;
  try {
    await request(`jobs/${name}`, {});
    jobs = { ...jobs, [name]: { running: true } };
    drawStatus();
  } catch (error) {
    alertOf(`${JOB_FAILURES[name]} ${error.message}`);
  }
}
