// The SQL text area: highlighting, completion, and errors at their place.

import { acceptCompletion, autocompletion, completeFromList } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { SQLDialect, sql } from "@codemirror/lang-sql";
import { bracketMatching, HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, linter, setDiagnostics } from "@codemirror/lint";
import { Compartment, EditorState } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { check } from "./socket";
import { name } from "./sql";
import type { Fault, Relation } from "./types";

const dialect = SQLDialect.define({
  keywords: `add advance all alter and as asc assert bar between by case cast changes chart create
    dashboard dashboards define delete desc describe distinct drop else emit end except exists
    explain extended false final from full functions grace group having hopping if in inner insert
    intersect interval into is join key left like limit materialized not null number offset on or
    order outer over panel partition pause period primary print queries recursive replace resume
    retention right select series session set show size source stream streams table tables
    terminate then topics true tumbling union update values view views when where window with
    within`.replace(/\s+/g, " "),
  types: "array bigint boolean bytes date decimal double int map string struct time timestamp",
  builtin: "rowtime windowstart windowend seconds minutes hours days",
  identifierQuotes: '`"',
  caseInsensitiveIdentifiers: true,
});

const colours = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--accent)", fontWeight: "600" },
  { tag: [tags.typeName, tags.standard(tags.name)], color: "var(--syntax-type)" },
  { tag: tags.string, color: "var(--syntax-string)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--syntax-number)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const theme = EditorView.theme({
  "&": { minHeight: "11rem", maxHeight: "45vh", fontSize: "14px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6", flexGrow: "1" },
  ".cm-content": { caretColor: "var(--text)", padding: "12px 0" },
  ".cm-gutters": { background: "none", color: "var(--muted)", border: "none", padding: "0 6px" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-tooltip": { background: "var(--card)", border: "1px solid var(--rule)" },
  ".cm-tooltip-autocomplete > ul > li[aria-selected]": {
    background: "var(--accent)",
    color: "var(--card)",
  },
  // The default underline is an image in a data: address, which the page may not load.
  ".cm-lintRange-error": { backgroundImage: "none", textDecoration: "underline wavy var(--bad)" },
});

function diagnostics(fault: Fault | undefined, offset: number, length: number): Diagnostic[] {
  if (!fault?.place) return [];
  const [from = 0, to = 0] = fault.place.map((at) => Math.min(at + offset, length));
  return [{ from, to, severity: "error", message: `${fault.message}\n${fault.hint ?? ""}`.trim() }];
}

function language(relations: Relation[], functions: string[]) {
  const option = (label: string, type: string, detail?: string) => {
    const isPlain = /^[A-Z_][A-Z\d_]*$/.test(label);
    return { label: isPlain ? label.toLowerCase() : name(label), type, detail };
  };
  const columns = new Map(relations.flatMap((own) => own.columns).map((c) => [c.name, c.type]));
  const options = [
    ...relations.map((relation) => option(relation.name, "class", relation.kind)),
    ...[...columns].map(([column, type]) => option(column, "property", type)),
    ...functions.map((label) => ({ label, type: "function" })),
  ];
  const names = dialect.language.data.of({ autocomplete: completeFromList(options) });
  return [sql({ dialect, upperCaseKeywords: true }), names];
}

export class Code {
  #view: EditorView;
  #language = new Compartment();

  constructor(host: HTMLElement, text: string, edited: (text: string) => void, run: () => void) {
    // In a shadow root its styles need no inline style sheet, which the page may not have.
    const root = host.attachShadow({ mode: "open" });
    const runs = () => {
      run();
      return true;
    };
    const extensions = [
      keymap.of([
        { key: "Mod-Enter", run: runs },
        { key: "Tab", run: acceptCompletion },
      ]),
      keymap.of([...defaultKeymap, ...historyKeymap]),
      [history(), lineNumbers(), bracketMatching(), autocompletion({ icons: false })],
      [theme, syntaxHighlighting(colours), EditorView.lineWrapping, this.#language.of([])],
      placeholder("SELECT * FROM orders EMIT CHANGES;"),
      EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (docChanged) edited(state.doc.toString());
      }),
      linter(async ({ state: { doc } }) => {
        return diagnostics((await check(doc.toString()))?.error, 0, doc.length);
      }),
    ];
    const state = EditorState.create({ doc: text, extensions });
    this.#view = new EditorView({ state, root, parent: root });
  }

  complete(relations: Relation[], functions: string[]) {
    this.#view.dispatch({ effects: this.#language.reconfigure(language(relations, functions)) });
  }

  /** The selection, or else everything. */
  script() {
    const { state } = this.#view;
    const { from, to, empty } = state.selection.main;
    return empty ? { sql: state.doc.toString(), from: 0 } : { sql: state.sliceDoc(from, to), from };
  }

  /** Underlines the fault of a script that began at `from`, and gives its line. */
  mark(fault: Fault, from: number) {
    const { state } = this.#view;
    const found = diagnostics(fault, from, state.doc.length);
    this.#view.dispatch(setDiagnostics(state, found));
    return found[0] && state.doc.lineAt(found[0].from).number;
  }

  close() {
    this.#view.destroy();
  }
}
