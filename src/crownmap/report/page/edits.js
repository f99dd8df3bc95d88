// A reader's edits, and their history. A state is never changed, so undoing is going back to an earlier one.
"use strict";
const NOT_A_TREE = "Not a tree";
const UNDO_STEPS = 200;

const edits = {
  // `crowns` has {crown, taxon, confirmed, status, points, rejected} by the crown's key. A drawn crown `isDrawn`.
  // `areas` are the checked {view, box}. `strays` are loaded rows that fit no tree here; they are saved again.
  now: { crowns: new Map(), areas: [], strays: [] },
  past: [],
  undone: [],
  onchange() {},

  get count() {
    return this.now.crowns.size + this.now.areas.length;
  },

  commit(parts) {
    this.past = [...this.past.slice(1 - UNDO_STEPS), this.now];
    this.undone = [];
    this.become({ ...this.now, ...parts });
  },

  become(state) {
    this.now = state;
    this.onchange();
  },

  step(from, to) {
    if (!from.length) return;
    to.push(this.now);
    this.become(from.pop());
  },

  undo() {
    this.step(this.past, this.undone);
  },

  redo() {
    this.step(this.undone, this.past);
  },

  // Without `changes`, the crown is again as it was mapped, or is gone if it was drawn.
  change(crown, changes) {
    const crowns = new Map(this.now.crowns), edit = { ...crowns.get(crown.key), crown, ...changes };
    if (changes && (crown.isDrawn || edit.taxon || edit.status || edit.points || edit.rejected)) crowns.set(crown.key, edit);
    else crowns.delete(crown.key);
    this.commit({ crowns });
  },

  of(view) {
    return [...this.now.crowns.values()].filter(({ crown }) => crown.view === view);
  },
};

function drawnCrown(view, points, id = `drawn-${Date.now().toString(36)}`) {
  return { view, id, key: `${id}/${points}`, points, box: boxOf(points), isDrawn: true, labels: Array(5).fill(data.labels.unnamed) };
}

// A crown as its edit leaves it. `crown` leads back to the mapped one.
function edited(edit) {
  const { crown, taxon, status, points = crown.points, rejected } = edit;
  const labels = taxon ? labelsOf(taxon) : [crown.labels[4], ...crown.labels.slice(1, 4)];
  if (status ? status === "Dead" : crown.labels[0] === data.labels.dead) labels[0] = data.labels.dead;
  const confidence = taxon ? 1 : crown.confidence;
  return { ...crown, crown, edit, points, box: boxOf(points), confidence, labels: rejected ? labels.fill(NOT_A_TREE) : labels };
}

// How the edits change a count of the crowns for which `counts` holds.
function countChange(own, counts) {
  return own.reduce((sum, edit) => sum + counts(edited(edit)) - (!edit.crown.isDrawn && counts(edit.crown)), 0);
}
