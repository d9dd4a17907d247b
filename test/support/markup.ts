class Markup {
  constructor(readonly text: string) {}
}

type Part = string | number | Markup | readonly Part[];

/** A template for HTML or SVG. What is put into it stays text, unless it is such a template too. */
export function markup(template: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(String.raw(template, ...parts.map(render)));
}

function render(part: Part): string {
  if (part instanceof Markup) return part.text;
  if (typeof part === "object") return part.map(render).join("\n");
  return String(part).replace(/[<>&"']/g, (char) => `&#${char.charCodeAt(0)};`);
}
