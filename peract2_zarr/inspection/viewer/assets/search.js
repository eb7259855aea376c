// What the search box finds, and the short labels of tasks and episodes.

const wordsOf = (text) => text.toLowerCase().match(/\p{L}+|\p{N}+/gu) ?? [];
const isNumber = (word) => /^\p{N}/u.test(word);
const folders = (path) => `/${path.toLowerCase().split(/[/\\]/).filter((part) => part && part !== ".").join("/")}/`;

/** Whole names come first, then whole folders of a path, and only then single words. */
function search(entries, typed) {
  const text = typed.trim();
  if (!text) return entries;
  const path = folders(text);
  const tests = [
    (entry) => folders(entry.name) === path,
    (entry) => text.includes("/") && folders(entry.label) === path,
    (entry) => text.includes("/") && path.endsWith(folders(entry.name)),
    (entry) => /[/_]/.test(text) && folders(entry.name).includes(path),
    (entry) => text.includes("/") && folders(entry.name).includes(path.slice(1, -1)),
    (entry) => text.includes("/") && folders(entry.label).includes(path.slice(1, -1)),
    (entry) => !text.includes("/") && hasWords(entry, wordsOf(text)),
  ];
  for (const test of tests) {
    const found = entries.filter(test);
    if (found.length) return found;
  }
  return [];
}

/** A number means the episode's own, or one in its task or text, unless it follows "variation". */
function hasWords(entry, words) {
  const kinds = entry.findings.map((finding) => `${finding.kind} ${finding.severity}`);
  entry.words ??= wordsOf([entry.task, entry.name, entry.text, "variation", ...kinds].join(" "));
  entry.own ??= wordsOf(entry.name.split("/").at(-1).replace(/@[0-9a-f]{8}(\.\d+)?$/, ""));
  entry.other ??= wordsOf(`${entry.task} ${entry.text}`);
  const isAmong = (number, others) => others.some((own) => isNumber(own) && Number(own) === Number(number));
  return words.every((word, at) => {
    if (!isNumber(word)) return entry.words.some((own) => own.includes(word));
    if (["v", "variation"].includes(words[at - 1])) return Number(word) === entry.variation;
    return isAmong(word, entry.own) || (words[at - 1] !== "episode" && isAmong(word, entry.other));
  });
}

/** The first words of most tasks, such as "bimanual_", unless two would be alike without them. */
function sharedPrefix(tasks) {
  const prefixes = tasks.flatMap((task) => [...task.matchAll(/[_\- ](?=.)/g)].map((match) => task.slice(0, match.index + 1)));
  const users = (prefix) => tasks.filter((task) => task.startsWith(prefix) && task !== prefix).length;
  const isSafe = (prefix) => new Set(tasks.map((task) => withoutPrefix(task, prefix))).size === tasks.length;
  const usable = [...new Set(prefixes)].filter((prefix) => users(prefix) > Math.max(tasks.length / 2, 1) && isSafe(prefix));
  return usable.sort((a, b) => users(b) - users(a) || b.length - a.length)[0] ?? "";
}

function withoutPrefix(text, prefix) {
  return text.startsWith(prefix) && text !== prefix ? text.slice(prefix.length) : text;
}

/** By entry, its folders without those that all have, and its last part. */
function shortNames(entries, prefix) {
  const above = entries.map((entry) => entry.name.split("/").slice(0, -1));
  const common = above[0].filter((folder) => above.every((own) => own.includes(folder)));
  return new Map(entries.map((entry, at) => {
    const isTold = (folder) => common.includes(folder) || folder === `variation${entry.variation}`;
    const kept = above[at].filter((folder) => folder === entry.task || !isTold(folder));
    const head = kept.map((folder) => withoutPrefix(folder, prefix)).join("/");
    return [entry, { head, tail: `${head && "/"}${entry.name.split("/").at(-1)}` }];
  }));
}
