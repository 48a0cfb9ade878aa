use super::*;

#[test]
fn text_stays_text_and_markup_stays_markup() {
    let name = String::from("<b x=\"'\">&\u{202e}\x1b");
    let inner = html!("<i>{}</i>", name);
    let both = html!("<p>{} {:.1} {again}{again}</p>", &inner, 0.25_f64.sqrt(); again = '<');
    let escaped = r"&#60;b x=&#34;&#39;&#34;&#62;&#38;\u{202e}\u{1b}";
    assert_eq!(both.as_markup(), format!("<p><i>{escaped}</i> 0.5 &#60;&#60;</p>"));
}

#[test]
fn a_page_may_load_and_run_nothing() {
    let whole = page("</title><script>", "", &table(&["<a>"], 1, [vec![html!("{}", "<img>")]]));
    assert!(whole.contains("content=\"default-src 'none'; "));
    for markup in ["<script", "<a>", "<img", "url(", "@import"] {
        assert!(!whole.contains(markup), "{markup}");
    }
}
