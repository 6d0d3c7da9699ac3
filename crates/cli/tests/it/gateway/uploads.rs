//! Multipart and binary bodies on routes that ask.

use serde_json::json;

use super::visit::{Call, Visit, call, challenge_in};
use super::{API, ROUTES, asking, notebook, start_on};

const MIB: usize = 1024 * 1024;
const FILE: &str =
    "Content-Disposition: form-data; name=\"file\"; filename=\"a.bin\"\r\nContent-Type: image/png";
const NOTE: &str = "Content-Disposition: form-data; name=note";

async fn start() -> Visit {
    let routes = asking("POST /files", "Attach {body.file[*].filename}", "body = 'multipart'")
        + &asking("PUT /blob", "Store", "body = 'opaque'");
    start_on(&format!("{API}max_upload_mib = 4{ROUTES}{routes}"), notebook()).await
}

fn upload(boundary: &str, parts: &[(&str, &str)]) -> Call {
    let parts = String::from_iter(
        parts.iter().map(|(head, body)| format!("--{boundary}\r\n{head}\r\n\r\n{body}\r\n")),
    );
    call("POST /files").body(
        &format!("multipart/form-data; boundary={boundary}"),
        &format!("hidden\r\n{parts}--{boundary}--\r\nhidden"),
    )
}

#[tokio::test]
async fn each_part_is_shown_and_the_approval_is_bound_to_its_content_and_not_its_boundary() {
    let (visit, content) = (start().await, "x".repeat(3 * MIB));
    let request = upload("one", &[(NOTE, "Look"), (FILE, &content)]);
    let challenge = visit.challenge(&request).await;
    assert_eq!(challenge["reason"], "Attach “a.bin”");
    let fields = visit.fields(&challenge).await;
    assert_eq!(
        [&fields["note"], &fields["file.type"], &fields["file.size_bytes"]],
        ["“Look”", "“image/png”", "3145728"]
    );

    let token = visit.approval(&request).await;
    let other = content.replacen('x', "y", 1);
    challenge_in(&visit.send_with(&token, &upload("one", &[(NOTE, "Look"), (FILE, &other)])).await);
    visit.send_with(&token, &upload("two", &[(NOTE, "Look"), (FILE, &content)])).await.ok();

    let received = visit.last_received();
    let (_, own) =
        received.headers["content-type"].to_str().unwrap().split_once("boundary=").unwrap();
    let expected = format!(
        "--{own}\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nLook\r\n--{own}\r\n{FILE}\r\n\r\n{content}\r\n--{own}--\r\n"
    );
    assert!(received.body == expected, "only what was judged is forwarded");
    assert_eq!(received.headers["content-length"], expected.len().to_string());
}

#[tokio::test]
async fn a_small_file_of_text_can_be_read() {
    let visit = start().await;
    let challenge = visit.challenge(&upload("b", &[(FILE, "rm -rf")])).await;
    assert_eq!(
        visit.fields(&challenge).await,
        json!({"file.size_bytes": "6", "file.text": "“rm -rf”", "file.type": "“image/png”"})
    );
}

#[tokio::test]
async fn a_large_binary_body_is_bound_by_its_digest() {
    let (visit, content) = (start().await, "x".repeat(2 * MIB));
    let blob = |content: &str| call("PUT /blob").body("application/zip", content);
    let fields = visit.fields(&visit.challenge(&blob(&content)).await).await;
    assert_eq!(fields["body"], "“2097152 bytes of application/zip”");
    let token = visit.approval(&blob(&content)).await;
    challenge_in(&visit.send_with(&token, &blob(&content.replacen('x', "y", 1))).await);
    visit.send_with(&token, &blob(&content)).await.ok();
    assert!(visit.last_received().body == content);
    assert_eq!(visit.raw_status(&blob(&"x".repeat(4 * MIB + 1))).await, 413);
}

#[tokio::test]
async fn parts_that_parsers_read_differently_are_refused() {
    let visit = start().await;
    let with = |more: &str| upload("b", &[(FILE, "a"), (&format!("{NOTE}{more}"), "a")]);
    let unending = call("POST /files")
        .body("multipart/form-data; boundary=b", &format!("--b\r\n{FILE}\r\n\r\na"));
    let table = [
        (with("\r\nContent-Transfer-Encoding: base64"), 400),
        (
            with("\r\nContent-Disposition: form-data; name=other")
                .header("content-encoding", "gzip"),
            415,
        ),
        (with("\r\nContent-Type: multipart/mixed; boundary=c"), 400),
        (with("; filename=\"a\\b\""), 400),
        (
            upload("b", &[(FILE, "a"), ("Content-Disposition: form-data; name=_method", "DELETE")]),
            400,
        ),
        (upload("b", &[(FILE, "a"), (&FILE.replace("\"file\"", "\"File\""), "b")]), 400),
        (upload("b", &[(FILE, "a"), (NOTE, &"x".repeat(MIB + 1))]), 413),
        (upload("b", &[(FILE, "a"); 1001]), 413),
        (unending, 400),
        (call("POST /files").json("{}"), 415),
    ];
    for (row, (request, status)) in table.iter().enumerate() {
        assert_eq!(visit.raw_status(request).await, *status, "row {row}");
    }
    assert!(visit.received().is_empty());
}
