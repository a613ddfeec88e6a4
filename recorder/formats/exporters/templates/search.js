"use strict";
const [form, search, filter, count] = ["find", "search", "filter", "count"].map((id) => document.getElementById(id));
const MOST_OPENED = 20;
const trials = [...document.querySelectorAll("article")].map((article) => ({
  article,
  cell: document.querySelector(`nav a[href="#${article.id}"]`),
  flags: article.dataset.is.split(" "),
  text: article.textContent.toLowerCase(),
}));
let opened = [];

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
  for (const { article, cell, flags, text } of trials) {
    article.hidden = !text.includes(wanted) || (filter.value !== "" && !flags.includes(filter.value));
    cell.classList.toggle("out", article.hidden);
  }
  const shown = trials.filter(({ article }) => !article.hidden);
  const ranges = wanted ? shown.slice(0, MOST_OPENED).flatMap(({ article }) => [...matchesIn(article, wanted)]) : [];
  CSS.highlights?.set("match", new Highlight(...ranges.slice(0, 2000)));
  count.textContent = `${shown.length} of ${trials.length} trials`;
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
form.addEventListener("input", narrow);
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", follow);
narrow();
follow();
