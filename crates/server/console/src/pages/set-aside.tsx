import { count, moment } from "../format";
import { useWatch } from "../hooks";
import { Empty, Shown } from "../parts";
import { link } from "../route";
import { string } from "../sql";

const CAUSES = new Map([
  ["undecodable", "Not in its source's format"],
  ["late", "Came after its window had closed"],
  ["expression", "Made an expression fail"],
  ["unwritable", "Did not fit its sink's format"],
]);

export function SetAside({ name: cause }: { name?: string }) {
  const filter = cause ? `WHERE cause = ${string(cause)}` : "";
  const [counts = null, latest = null] = useWatch([
    "SELECT cause, COUNT(*) FROM ksql_processing_log GROUP BY cause",
    `SELECT time, cause, query, place, reason, record FROM ksql_processing_log ${filter}
     ORDER BY time DESC LIMIT 50`,
  ]);
  const countOf = (cause: string) => {
    if (!counts || !("rows" in counts)) return "–";
    return count(Number(counts.rows.find(([own]) => own === cause)?.[1] ?? 0));
  };
  return (
    <>
      <div class="bar">
        <h1>Set aside</h1>
        <span class="note">The latest entries of the stream KSQL_PROCESSING_LOG</span>
      </div>
      <nav class="causes" aria-label="Causes">
        {[...CAUSES].map(([own, meaning]) => (
          <a
            class="card"
            href={link("set-aside", own === cause ? undefined : own)}
            aria-current={own === cause && "page"}
          >
            <h2>{own}</h2>
            <strong>{countOf(own)}</strong>
            <span class="note">{meaning}</span>
          </a>
        ))}
      </nav>
      {!latest || !("rows" in latest) ? (
        <Shown outcome={latest} />
      ) : latest.rows.length === 0 ? (
        <Empty title={`No ${cause ?? ""} record has been set aside`}>
          <p>A record that cannot be processed stops nothing. It appears here, with the reason.</p>
        </Empty>
      ) : (
        <ul class="card records">
          {latest.rows.map(([time, cause, query, place, reason, record]) => (
            <li>
              <header>
                <span class="badge paused">{cause}</span>
                <strong>{reason}</strong>
              </header>
              <pre>{record}</pre>
              <p class="note">{[moment(Number(time)), place, query].filter(Boolean).join(" · ")}</p>
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
