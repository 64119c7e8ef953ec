// Receives the frames of `web/feed.py`, and knows when they are no longer the present.

const MOST_MS_OF_SILENCE = 2000;
export const CANNOT_SHOW = { title: "This picture cannot be shown", detail: "It is damaged, or in a format that browsers do not read." };

export const decoded = blob => createImageBitmap(blob).catch(() => null);

// `tell` gets a new frame or null, and a status that is null while the frames are live.
// The result has `stop`, and `closed`, which settles with whether the feed said why it ended.
export function watchFeed(path, tell, firstMessage) {
  const socket = new WebSocket(new URL(path, location.href).href.replace("http", "ws"));
  let watchdog, picture, hasEnded = false, isStopped = false, reading = Promise.resolve();
  socket.binaryType = "arraybuffer";
  socket.onopen = () => firstMessage === undefined || socket.send(firstMessage);
  socket.onmessage = ({ data }) => reading = read(new Uint8Array(data));

  async function read(bytes) {
    clearTimeout(watchdog);
    const end = bytes.indexOf(10);
    const header = JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)));
    let frame = null;
    if (header.facts) {
      const blob = new Blob([bytes.subarray(end + 1)]), next = await decoded(blob);
      picture?.close();
      frame = { facts: header.facts, blob, picture: picture = next };
    }
    if (isStopped) return;
    hasEnded = Boolean(header.ended);
    tell(frame, statusOf(header));
    socket.send("next");
    const frozen = { title: "swarmlens is not answering", detail: "The command may be paused or frozen." };
    watchdog = setTimeout(() => tell(null, frozen), MOST_MS_OF_SILENCE);
  }

  const closed = new Promise(resolve => socket.onclose = async () => {
    await reading;
    clearTimeout(watchdog);
    if (!isStopped) resolve(hasEnded);
  });
  return { closed, stop() { isStopped = true; clearTimeout(watchdog); socket.close(); } };
}

function statusOf({ title, detail, ended, keeps, age, fresh }) {
  if (age === undefined) return title ? { title, detail, ended } : { title: "Waiting for the first frame…" };
  const old = `The last frame is ${Math.round(age)} s old.`;
  if (title) return { title, detail: ended ? detail : `${detail}. ${old}`, ended, keeps };
  return age > fresh ? { title: "No new frames", detail: old } : null;
}
