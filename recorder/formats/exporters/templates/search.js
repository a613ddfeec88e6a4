"use strict";
const [form, search, filter, count] = ["find", "search", "filter", "count"].map((id) => document.getElementById(id));
const MOST_OPENED = 20;
const trials = [...document.querySelectorAll("article")].map((article) => ({
  article,
  cell: document.querySelector(`nav a[href="#${article.id}"]`),
  flags: article.dataset.is.split(" "),
  names: namesOf(article.dataset),
  text: article.textContent.toLowerCase(),
}));
let opened = [];

// The ways in which a person may write a trial's name, such as "task 6 #2".
function namesOf({ task, repeat }) {
  const names = [`${task} #${repeat}`, `${task}#${repeat}`, `${task}/${repeat}`, `${task}, repeat ${repeat}`, `${task} repeat ${repeat}`];
  return [`task ${task}`, ...names, ...names.map((name) => `task ${name}`)].map((name) => name.toLowerCase());
}

function unfold(node) {
  for (let fold = node.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    if (!fold.open) opened.push(fold);
    fold.open = true;
  }
}

function* matchesIn(article, wanted) {
  const walker = document.createTreeWalker(article, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, at = node.data.toLowerCase().indexOf(wanted);
    if (at < 0) continue;
    unfold(node.parentElement);
    yield new StaticRange({
      startContainer: node, startOffset: at, endContainer: node, endOffset: Math.min(at + wanted.length, node.length),
    });
  }
}

function narrow() {
  const wanted = search.value.trim().toLowerCase();
  for (const fold of opened.splice(0)) fold.open = false;
  const isName = trials.some(({ names }) => names.includes(wanted));
  for (const { article, cell, flags, names, text } of trials) {
    article.hidden = !(isName ? names : text).includes(wanted) || (filter.value !== "" && !flags.includes(filter.value));
    cell.classList.toggle("out", article.hidden);
  }
  const shown = trials.filter(({ article }) => !article.hidden);
  const ranges = wanted ? shown.slice(0, MOST_OPENED).flatMap(({ article }) => [...matchesIn(article, wanted)]) : [];
  CSS.highlights?.set("match", new Highlight(...ranges.slice(0, 2000)));
  count.textContent = `${shown.length} of ${trials.length} trials`;
  return [shown[0]?.article, ranges[0]?.startContainer.parentElement];
}

// Hiding trials shortens the page, which would leave the reader at its end.
function showFirstMatch() {
  const [article, match] = narrow();
  article?.scrollIntoView();
  if (match?.getBoundingClientRect().bottom > innerHeight) match.scrollIntoView({ block: "center" });
}

function follow() {
  const target = document.getElementById(location.hash.slice(1)), article = target?.closest("article");
  for (const trial of trials) trial.cell.toggleAttribute("aria-current", trial.article === article);
  if (!article) return;
  if (article.hidden) {
    form.reset();
    narrow();
  }
  article.querySelector(".conversation").open = true;
  target.scrollIntoView();
}

form.hidden = false;
form.addEventListener("input", showFirstMatch);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", follow);
// A link to the place that the address already names changes no hash.
addEventListener("click", ({ target }) => {
  if (target.closest("a[href]")?.hash === location.hash) follow();
});
narrow();
follow();
