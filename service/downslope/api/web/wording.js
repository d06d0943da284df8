// The service's sentences in the page's words. The service writes for programs, and so it names
// fields and endpoints where the page has controls.

/** What the page calls each field. A name in quotes is the label of a control. */
const FIELDS = {
  max_steps: "“Steps”",
  initial_parameters: "“Start”",
  learning_rate: "learning rate",
  batch_size: "batch size",
  closed_form: "the table below",
  "model.l2": "“Ridge (l2)”",
  "model.l1": "“Lasso (l1)”",
  "model.degree": "“Degree”",
  "model.fit_intercept": "“Fit an intercept”",
  huber_delta: "“Huber δ”",
  positive_class: "“Positive class”",
  validation_fraction: "“Share held out”",
  condition_number: "“Condition number”",
  date_order: "“Date order”",
  header_row: "“Header row”",
  skip_rows: "“Skip rows”",
  keep_rows: "“Keep rows”",
  text_columns: "“Text columns”",
  na_values: "“Missing marks”",
  read_as: "“Read as”",
};

/** Phrases that are not the name of a field, each with its replacement. */
const PHRASES = [
  [/^The query parameter (\w+) is wrong: (Value error, )?/, "$1: "],
  [/ (Post|Poll|Upload) [^."]*\/v1\/\S*[^.]*\.$/, ""],
];

/** Text in double quotes is the user's own, so it is matched as a whole and left as it is. */
const QUOTED_OR_NAME = /"(?:[^"\\]|\\.)*"|\w+(?:\.\w+)*/g;

export function inPageWords(sentences) {
  let text = sentences;
  for (const [phrase, replacement] of PHRASES) text = text.replace(phrase, replacement);
  return text.replace(QUOTED_OR_NAME, (word) => {
    const name = [word, word.replace(/^model\./, "")].find((it) => Object.hasOwn(FIELDS, it));
    return FIELDS[name] ?? word;
  });
}
