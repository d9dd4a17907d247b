const WIDTH = 30;

/** One line on stderr that redraws itself. It shows only on a terminal. */
export class ProgressBar {
  #shown = "";

  show(label: string, share: number): void {
    const bar = "#".repeat(Math.floor(share * WIDTH)).padEnd(WIDTH, "-");
    this.#draw(`${label.padEnd(9)} [${bar}] ${Math.floor(share * 100)}%`);
  }

  clear(): void {
    this.#draw("");
  }

  #draw(line: string): void {
    const { stderr } = process;
    if (!stderr.isTTY || line === this.#shown) return;
    this.#shown = line;
    stderr.write(`\r${line}`);
    stderr.clearLine(1);
  }
}
